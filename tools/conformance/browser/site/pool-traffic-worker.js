import { serveRank } from '@tutti/core';
import * as methods from '../../jobs/pool-traffic.js';

serveRank(methods);
