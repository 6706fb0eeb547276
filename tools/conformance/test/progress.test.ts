// Each network once, and each layout. progress.release.test.ts has the other combinations.
import { CLEAR, OVER_UCX, testOnTwoHosts, testOnTwoPairs, TLS } from './progress.shared.js';

testOnTwoHosts(TLS);
testOnTwoPairs(CLEAR);
testOnTwoHosts(OVER_UCX);
