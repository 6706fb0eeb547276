import { serveRank } from '@tutti/core';
import runSuite from '../../suite/index.js';

serveRank(runSuite);
