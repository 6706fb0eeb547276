import { testFullDisk, testKills } from './kills.shared.js';

testKills(200);
testFullDisk(200);
