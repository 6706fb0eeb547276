import { bundles } from '../../tools/bundler/src/config.js';

export default bundles({
  index: 'src/index.ts',
  'node-backend': 'src/backend/index.ts',
  'node-checkpointing': 'src/features/checkpointing/index.ts',
  'node-device-contract': 'src/device/contract.ts',
  'node-gateway': 'src/features/elastic/node/gateway.ts',
  'node-internal': 'src/internal.ts',
  'node-launcher': 'src/features/launch/node/index.ts',
  'node-progress': 'src/progress/node/serve.ts',
  'rank-module': 'src/features/launch/node/rank/rank-module.ts',
  'host-agent': 'src/features/launch/node/hosts/agent.ts',
  prelude: 'src/features/launch/node/rank/prelude.ts',
});
