// The named scenarios of the suite, for `launch`.
import { runSuite } from '@tutti/conformance/suite';
import { checkTransport } from './transport.js';

export default (comm, names) => runSuite(checkTransport(comm), names);
