import { CLEAR, OVER_UCX, testOnTwoHosts, testOnTwoPairs, TLS } from './progress.shared.js';

testOnTwoPairs(TLS);
testOnTwoHosts(CLEAR);
testOnTwoPairs(OVER_UCX);
