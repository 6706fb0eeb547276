import { serveRank } from '@tutti/core';
import * as methods from '../../jobs/pool.js';

serveRank(methods);
