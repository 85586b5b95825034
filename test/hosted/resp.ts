/** One RESP2 or RESP3 message. Text is latin1, which keeps every byte. */
export interface Frame {
  raw: Buffer;
  /** The strings in it, in order: for a command, its name and arguments. */
  strings: string[];
}

/** For each aggregate type, how many values each of its count stands for. */
const AGGREGATES: Record<string, number> = { '*': 1, '~': 1, '>': 1, '%': 2 };
const BLOBS = '$=!';

function firstFrame(buffer: Buffer): Frame | undefined {
  const strings = [];
  let at = 0;
  for (let values = 1; values > 0; values--) {
    const lineEnd = buffer.indexOf('\r\n', at);
    if (lineEnd < 0) return undefined;
    const type = String.fromCharCode(buffer[at]!);
    const size = Number(buffer.toString('latin1', at + 1, lineEnd));
    at = lineEnd + 2;
    if (type in AGGREGATES) values += Math.max(0, size) * AGGREGATES[type]!;
    if (!BLOBS.includes(type) || size < 0) continue;
    if (at + size + 2 > buffer.length) return undefined;
    strings.push(buffer.toString('latin1', at, at + size));
    at += size + 2;
  }
  return { raw: buffer.subarray(0, at), strings };
}

/** A listener for a socket's data, which calls `onFrame` for each whole message. */
export function framesTo(onFrame: (frame: Frame) => void): (chunk: Buffer) => void {
  let rest = Buffer.alloc(0);
  return (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    for (let frame; (frame = firstFrame(rest)); rest = rest.subarray(frame.raw.length)) onFrame(frame);
  };
}

/** A command as it goes over the wire. */
export function encode(command: string[]): Buffer {
  return Buffer.from(
    `*${command.length}\r\n${command.map((part) => `$${part.length}\r\n${part}\r\n`).join('')}`,
    'latin1',
  );
}
