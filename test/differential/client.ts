import { connect, type Socket } from 'node:net';

const TIMEOUT_MS = 30_000;

/** A response. Its head is left as text, since few of its headers are ever read. */
export interface Reply {
  status: number;
  head: string;
  body: string;
}

/** Makes a reader of one response header. */
export function header(name: string): (head: string) => string | undefined {
  const pattern = new RegExp(`\r\n${name}: ([^\r]*)`, 'i');
  return (head) => pattern.exec(head)?.[1];
}

const contentLength = header('content-length');
const transferEncoding = header('transfer-encoding');

/** The response, once all of it has come. */
function parse(text: string, isHead: boolean): Reply | undefined {
  const end = text.indexOf('\r\n\r\n');
  if (end < 0) return undefined;
  const [status, head, body] = [Number(text.slice(9, 12)), text.slice(0, end), text.slice(end + 4)];
  if (isHead || status === 204 || status === 304) return { status, head, body };
  if (!transferEncoding(head)) return body.length < Number(contentLength(head)) ? undefined : { status, head, body };
  if (!body.endsWith('0\r\n\r\n')) return undefined;
  // No body of this app has a line break, so every other line is a chunk.
  return {
    status,
    head,
    body: body
      .split('\r\n')
      .filter((_, index) => index % 2)
      .join(''),
  };
}

/** HTTP/1.1 on kept-alive loopback connections. It does far less than `node:http`, which leaves the CPU to the apps. */
export class Client {
  private readonly idle: Socket[] = [];

  constructor(private readonly port: number) {}

  /** Sends the text of a whole request. */
  send(request: string): Promise<Reply> {
    const socket = this.idle.pop() ?? this.open();
    return new Promise((resolve, reject) => {
      let text = '';
      const onClose = () => reject(new Error(`No answer to:\n${request}`, { cause: socket.errored }));
      const onData = (chunk: string) => {
        const reply = parse((text += chunk), request.startsWith('HEAD'));
        if (!reply) return;
        this.idle.push(socket.off('data', onData).off('close', onClose));
        resolve(reply);
      };
      socket.on('data', onData).on('close', onClose).write(request);
    });
  }

  private open(): Socket {
    const socket = connect({ host: '127.0.0.1', port: this.port, noDelay: true }).setEncoding('latin1');
    socket.on('error', () => undefined); // It closes next.
    socket.on('close', () => this.idle.includes(socket) && this.idle.splice(this.idle.indexOf(socket), 1));
    return socket.setTimeout(TIMEOUT_MS, () => socket.destroy());
  }
}
