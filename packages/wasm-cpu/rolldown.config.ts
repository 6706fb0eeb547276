import { bundles } from '../../tools/bundler/src/config.js';

export default bundles({ 'node-index': 'src/index.ts', 'node-host': 'src/host.ts' });
