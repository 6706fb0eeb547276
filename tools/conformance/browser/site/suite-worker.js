import { runSuite } from '@tutti/conformance/suite';
import { serveRank } from '@tutti/core';

serveRank(runSuite);
