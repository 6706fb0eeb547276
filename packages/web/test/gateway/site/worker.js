import { gateway } from '@tutti/web';
import { describeError, takeSteps } from '../steps.js';

onmessage = ({ data }) =>
  takeSteps({ join: gateway(data) })
    .catch(describeError)
    .then(postMessage);
