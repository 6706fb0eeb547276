import { largeWorldTests } from './algorithms.shared.js';

largeWorldTests(1000, 617);
