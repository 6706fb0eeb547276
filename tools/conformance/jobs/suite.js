// The scenarios whose names match a pattern, under any launcher.
import { runSuite, SCENARIO_NAMES } from '@tutti/conformance/suite';
import { init } from '@tutti/core';
import { checkTransport } from './transport.js';

const comm = checkTransport(await init());
const names = SCENARIO_NAMES.filter((name) => new RegExp(process.argv[2]).test(name));
console.log(JSON.stringify({ ran: names.length, complaints: await runSuite(comm, names) }));
await comm.close();
