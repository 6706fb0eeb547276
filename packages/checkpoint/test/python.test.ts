// Python's safetensors and xxhash, which share no code with Tutti, read what it has saved.
import { readFileSync } from 'node:fs';
import { saveCheckpoint, sharded } from '@tutti/checkpoint';
import { need } from '@tutti/toolchain';
import { expect } from 'vitest';
import { testWith } from '../../../tools/conformance/harness/needs.js';
import { scratchFolder, start } from '../../../tools/conformance/harness/processes.js';
import { bytesOf, filled, sequence } from './cells.js';
import { CLASSES, commonFields, sampleState } from './sample.js';
import { MIB, onRanks } from './world.js';

async function python(code, checkpoint) {
  const { status, stderr, records } = await start([need('safetensors'), '-I', '-c', code, checkpoint]).done;
  expect(status, stderr).toBe(0);
  return records[0];
}

const RAW = `
import json, pathlib, sys, safetensors, xxhash
folder = pathlib.Path(sys.argv[1])
text = (folder / "index.json").read_bytes()
index = json.loads(text)
assert xxhash.xxh64_hexdigest(text[:text.rindex(b',"checksum"')] + b"}") == index["checksum"]
files = {}
for file in index["files"]:
    data = (folder / file["name"]).read_bytes()
    assert (len(data), xxhash.xxh64_hexdigest(data[:file["headerBytes"]])) == (file["bytes"], file["headerChecksum"])
    files[file["name"]] = dict(safetensors.deserialize(data))
found = {}
for array in index["arrays"]:
    for part in array["parts"]:
        tensor = files[part["file"]].pop(array["name"])
        data = bytes(tensor["data"])
        assert tensor["shape"] == part["shape"]
        assert [xxhash.xxh64_hexdigest(data[at:at + 2**20]) for at in range(0, len(data), 2**20)] == part["checksums"]
        found[array["name"]] = [tensor["dtype"], data[:200].hex()]
assert not any(files.values())
print(json.dumps(found))`;

testWith('safetensors')('Python reads every dtype, and agrees with every checksum', async () => {
  const folder = scratchFolder();
  const odd = Object.fromEntries(['__metadata__', '\ud800', 'ü"\n'].map((key) => [key, Int8Array.of(1)]));
  const long = sequence(Float32Array, 2 * MIB + 1);
  const [path] = await onRanks(3, async (comm) =>
    saveCheckpoint(comm, folder, { ...(await sampleState(comm)), ...odd, long }),
  );
  const found = await python(RAW, path);
  const { dtypes, joined } = commonFields();
  for (const name of Object.keys(CLASSES))
    expect(found[`dtypes.${name}`]).toEqual([name, bytesOf(dtypes[name]).toString('hex')]);
  expect(found['joined.second']).toEqual(['F32', bytesOf(joined.second).toString('hex')]);
  expect([found['__metadata__~2'], found['ü"\n']]).toEqual(Array(2).fill(['I8', '01']));
});

testWith('safetensors')("the manual's function gives whole arrays, whatever their layouts were", async () => {
  const folder = scratchFolder();
  const long = sequence(Int32Array, MIB, 5);
  const [path] = await onRanks(4, async (comm) =>
    saveCheckpoint(comm, folder, {
      model: { weights: [long] },
      moments: sharded(sequence(Float32Array, [3, 0, 0, 4][comm.rank], 2, comm.rank && 3)),
      field: filled(await comm.grid('f64', [3, 5, 7], { ghosts: 1, ranks: [1, 2, 2] }), 3),
      table: filled(await comm.array('u16', 11, { layout: 'cyclic' }), 4),
    }),
  );
  const [, manual] = /```python\n([^]*?)```/.exec(
    readFileSync(new URL('../../../docs/checkpoints.md', import.meta.url), 'utf8'),
  );
  const show =
    '{name: [str(a.dtype), a.shape, a.ravel()[::1 + a.size // 1000].tolist()] for name, a in read_arrays(sys.argv[1]).items()}';
  expect(await python(`${manual}\nimport sys\nprint(json.dumps(${show}))`, path)).toEqual({
    'model.weights.0': ['int32', [MIB], [...long.filter((_, i) => i % 1049 === 0)]],
    moments: ['float32', [7], [...sequence(Float32Array, 7, 2)]],
    field: ['float64', [3, 5, 7], [...sequence(Float64Array, 105, 3)]],
    table: ['uint16', [11], [...sequence(Uint16Array, 11, 4)]],
  });
});
