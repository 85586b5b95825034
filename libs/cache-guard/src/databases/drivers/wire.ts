import { controlOf } from '../../core/transactions/statements.js';

/** A `BEGIN` is short, even with a tracer's comment. */
const MOST_BYTES = 1024;
/** PostgreSQL's Query message, and its Parse message with the statement's name. The length is 4 bytes. */
const POSTGRES = /^(?:Q\0\0..|P\0\0..[^\0]*\0)([^\0]*)\0/s;
/** MySQL's first packet of COM_QUERY, which may say that it has no attributes. The length is 3 bytes. */
// eslint-disable-next-line no-control-regex -- a binary protocol
const MYSQL = /^..\0\0\x03(?:\0\x01)?(.*)/s;

/** Whether these bytes, written to a socket, begin a transaction in PostgreSQL's or MySQL's protocol. */
export function beginsTransaction(chunk: unknown): boolean {
  // Both have a zero there. That turns away all text, such as HTTP and Redis's protocol.
  if (!Buffer.isBuffer(chunk) || chunk[2] !== 0) return false;
  const bytes = chunk.toString('latin1', 0, MOST_BYTES);
  const [, text] = POSTGRES.exec(bytes) ?? MYSQL.exec(bytes) ?? [];
  return text !== undefined && controlOf(text) === 'begin';
}
