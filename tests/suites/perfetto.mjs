// SPDX-License-Identifier: GPL-2.0-or-later
// perfetto.mjs UI TRACE SQL...: give a trace to the engine of Perfetto's web UI,
// and print the one text that each query returns.

import fs from 'node:fs';
import vm from 'node:vm';

const [ui, trace, ...queries] = process.argv.slice(2);

// The numbers of fields and methods in trace_processor.proto.
const MESSAGE = 1, SEQUENCE = 1, REQUEST = 2, DATA = 101, QUERY_ARGS = 103;
const APPEND = 1, FINALIZE = 2, QUERY = 3;
const SQL = 1, QUERY_RESULT = 203, ERROR = 2, BATCH = 3, STRINGS = 5;

const varint = n => n < 128 ? [n] : [n & 127 | 128, ...varint(n >>> 7)];
const number = (field, n) => Buffer.from([...varint(field << 3), ...varint(n)]);
const bytes = (field, ...parts) => {
  const all = Buffer.concat(parts);
  return Buffer.concat(
      [Buffer.from([...varint(field << 3 | 2), ...varint(all.length)]), all]);
};

// The first of a message's fields with this number, if it has a length.
function find(message, field) {
  let at = 0;
  const next = () => message[at++] < 128 ?
      message[at - 1] : (message[at - 1] & 127) + 128 * next();
  while (at < message.length) {
    const tag = next(), value = next();
    if (tag === (field << 3 | 2)) return message.subarray(at, at + value);
    at += tag & 2 ? value : 0;
  }
}

// The engine expects to be a web worker.
Object.assign(globalThis, {
  self: {location: {href: ''}},
  importScripts() {},
  XMLHttpRequest: class {
    open(_, name) { this.response = fs.readFileSync(`${ui}/${name}`); }
    send() {}
  },
});
vm.runInThisContext(fs.readFileSync(`${ui}/engine_bundle.js`, 'utf8'));
await new Promise(setImmediate);
const replies = [], port = {postMessage: data => replies.push(data)};
self.onmessage({data: port});

let sequence = 0;
function call(method, ...fields) {
  port.onmessage({data: bytes(MESSAGE, number(SEQUENCE, sequence++),
                              number(REQUEST, method), ...fields)});
  return find(Buffer.concat(replies.splice(0)), MESSAGE);
}

call(APPEND, bytes(DATA, fs.readFileSync(trace)));
call(FINALIZE);
for (const sql of queries) {
  const result = find(call(QUERY, bytes(QUERY_ARGS, bytes(SQL, Buffer.from(sql)))),
                      QUERY_RESULT);
  if (find(result, ERROR)) throw new Error(find(result, ERROR).toString());
  console.log(find(find(result, BATCH), STRINGS).toString().slice(0, -1));
}
