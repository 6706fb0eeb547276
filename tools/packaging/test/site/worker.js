import { serveRank } from '@tutti/core';
import job from './job.js';

serveRank(job);
