import type { Socket } from 'node:net';
import type { PGlite } from '@electric-sql/pglite';

const PROTOCOL_3 = 0x3_0000;
const ENCRYPTION_REQUESTS = [80_877_103, 80_877_104];
const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
const TERMINATE = 'X'.charCodeAt(0);
const SYNC = Buffer.from('S\0\0\0\x04');
const READY_AND_IDLE = Buffer.from('Z\0\0\0\x05I');

/**
 * Lends PGlite's single session to many PostgreSQL clients. A client keeps it until the server says that it is idle,
 * so that neither the messages of one query nor the queries of one transaction mix with another client's.
 * (pglite-socket 0.3 takes turns by message, and gives clients each other's rows once a transaction makes them queue.)
 */
export class SharedSession {
  private lastTurn: Promise<void> = Promise.resolve();

  constructor(private readonly database: PGlite) {}

  /** Resolves when the connection has ended, however it ended. */
  async serve(socket: Socket): Promise<void> {
    let endTurn: (() => void) | undefined;
    try {
      for await (const messages of messagesFrom(socket)) {
        endTurn ??= await this.takeTurn();
        const reply = Buffer.from(await this.database.execProtocolRaw(messages));
        socket.write(reply);
        if (!reply.subarray(-READY_AND_IDLE.length).equals(READY_AND_IDLE)) continue;
        endTurn();
        endTurn = undefined;
      }
    } catch {
      socket.destroy();
    }
    if (!endTurn) return;
    await this.database.execProtocolRaw(SYNC);
    await this.database.exec('ROLLBACK');
    endTurn();
  }

  private takeTurn(): Promise<() => void> {
    const previous = this.lastTurn;
    return new Promise((begin) => {
      this.lastTurn = new Promise((end) => void previous.then(() => begin(end)));
    });
  }
}

/** Yields runs of whole messages. The opening one has no type byte; the others are type, length, body. */
async function* messagesFrom(socket: Socket): AsyncGenerator<Buffer> {
  let pending = Buffer.alloc(0);
  let opened = false;
  for await (const chunk of socket) {
    pending = Buffer.concat([pending, chunk as Buffer]);
    let end = 0;
    for (let next = endOfMessage(pending, 0, opened); next; next = endOfMessage(pending, end, opened)) {
      if (opened && pending[end] === TERMINATE) return;
      end = next;
      if (!opened) break;
    }
    if (end === 0) continue;

    const messages = pending.subarray(0, end);
    pending = pending.subarray(end);
    opened ||= messages.readInt32BE(4) === PROTOCOL_3;
    if (opened) yield messages;
    else if (ENCRYPTION_REQUESTS.includes(messages.readInt32BE(4))) socket.write('N');
    else return;
  }
}

/** Undefined while the message is incomplete. */
function endOfMessage(bytes: Buffer, start: number, typed: boolean): number | undefined {
  const lengthAt = typed ? start + 1 : start;
  if (bytes.length < lengthAt + 4) return undefined;
  const length = bytes.readInt32BE(lengthAt);
  if (length < 4 || length > MAX_MESSAGE_BYTES) throw new Error('This is not the PostgreSQL protocol.');
  return lengthAt + length <= bytes.length ? lengthAt + length : undefined;
}
