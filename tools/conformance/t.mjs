import { TRANSPORTS } from './transports.js';
import s from './suite/compression.js';
for (const t of TRANSPORTS) for (const n of [1,2,3,5,9]) { const t0=performance.now(); const r=await t.run(new URL('./t2.mjs',import.meta.url), n, Object.keys(s)); console.log(t.name,n,JSON.stringify(r[0]).slice(0,600), r.filter(x=>Object.keys(x.c).length).length) }
