import { OLDEST_UCX, RELEASE_LAUNCHED } from '../transports.js';
import { killTests, pauseTests, transferLossTests } from './losses.shared.js';

killTests(RELEASE_LAUNCHED);
transferLossTests(RELEASE_LAUNCHED);
pauseTests([OLDEST_UCX]);
