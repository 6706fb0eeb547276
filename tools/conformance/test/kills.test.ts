import { LAUNCHED } from '../transports.js';
import { killTests } from './losses.shared.js';

killTests(LAUNCHED);
