import { testFullDisk, testKills } from './kills.shared.js';

testKills(8);
testFullDisk(12);
