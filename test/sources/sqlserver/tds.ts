import { once } from "node:events";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { type SecureContext, TLSSocket } from "node:tls";
import type { Parameters } from "./tsql.ts";

/** The parts of [MS-TDS] 7.4 that a login, a batch and sp_executesql need. */
export const Message = { Batch: 0x01, Rpc: 0x03, Reply: 0x04, Login: 0x10, Prelogin: 0x12 };
export const Encryption = { On: 1, NotSupported: 2, Required: 3 };

const HEADER_BYTES = 8;
const PACKET_BYTES = 4096;
const TLS_APPLICATION_DATA = 0x17;
const COLLATION = [0x09, 0x04, 0xd0, 0x00, 0x34];
const [INTN, FLOATN, VARBINARY, NVARCHAR] = [0x26, 0x6d, 0xa5, 0xe7];

function uint(value: number, bytes: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntLE(value, 0, Math.min(bytes, 6));
  return buffer;
}

const join = (...parts: (Buffer | number[])[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const counted = (text: string, bytes = 1) => join(uint(text.length, bytes), Buffer.from(text, "utf16le"));
const token = (type: number, body: Buffer) => join([type], uint(body.length, 2), body);

function packet(type: number, data: Buffer, last: boolean): Buffer {
  const length = HEADER_BYTES + data.length;
  return join([type, last ? 1 : 0, length >> 8, length & 255, 0, 0, 1, 0], data);
}

/** One client's messages, in the clear and then perhaps through TLS. */
export class Wire {
  private stream: Duplex;

  constructor(private readonly socket: Socket) {
    this.stream = socket;
  }

  private async take(bytes: number, stream: Duplex): Promise<Buffer> {
    for (;;) {
      const data = stream.read(bytes);
      if (data?.length === bytes) return data;
      await once(stream, "readable");
      if (stream.readableEnded || stream.destroyed) throw new Error("The client left.");
    }
  }

  async receive(stream = this.stream): Promise<{ type: number; data: Buffer }> {
    const parts = [];
    for (;;) {
      const header = await this.take(HEADER_BYTES, stream);
      const length = header.readUInt16BE(2) - HEADER_BYTES;
      if (length > 0) parts.push(await this.take(length, stream));
      if (header[1] & 1) return { type: header[0], data: Buffer.concat(parts) };
    }
  }

  /** Resolves once the client has taken nearly all of it. */
  async send(tokens: Buffer[]): Promise<void> {
    const data = Buffer.concat(tokens);
    for (let at = 0; at < data.length; ) {
      const part = data.subarray(at, at + PACKET_BYTES - HEADER_BYTES);
      at += part.length;
      if (!this.stream.write(packet(Message.Reply, part, at === data.length)))
        await once(this.stream, "drain");
    }
  }

  /** The handshake's two flights each way travel inside PRELOGIN packets. What follows is plain TLS. */
  async startTls(secureContext: SecureContext): Promise<void> {
    const { socket } = this;
    const carrier = new Duplex({
      read() {},
      writev(chunks, done) {
        const data = Buffer.concat(chunks.map(({ chunk }) => chunk));
        socket.write(data[0] === TLS_APPLICATION_DATA ? data : packet(Message.Prelogin, data, true), done);
      },
    });
    this.stream = new TLSSocket(carrier, { isServer: true, secureContext });
    this.stream.on("error", () => socket.destroy());
    carrier.on("error", () => socket.destroy());
    for (let flight = 0; flight < 2; flight++) carrier.push((await this.receive(socket)).data);
    socket.on("data", (data) => carrier.push(data)).resume();
  }
}

export function askedEncryption(prelogin: Buffer): number {
  let at = 0;
  while (prelogin[at] !== 1) at += 5;
  return prelogin[prelogin.readUInt16BE(at + 1)];
}

export function preloginReply(encryption: number): Buffer {
  return join([0, 0, 11, 0, 6], [1, 0, 17, 0, 1], [0xff], [16, 0, 0, 0, 0, 0], [encryption]);
}

export function readLogin(data: Buffer) {
  const field = (at: number) => {
    const start = data.readUInt16LE(at);
    return data.subarray(start, start + data.readUInt16LE(at + 2) * 2);
  };
  const password = field(44).map((byte) => ((byte ^ 0xa5) << 4) | ((byte ^ 0xa5) >> 4));
  const [user, application, database] = [40, 48, 68].map((at) => field(at).toString("utf16le"));
  return { user, password: Buffer.from(password).toString("utf16le"), application, database };
}

export function loginAck(): Buffer[] {
  const collation = token(0xe3, join([7, COLLATION.length], COLLATION, [0]));
  return [collation, token(0xad, join([1, 0x74, 0, 0, 4], counted("Test server"), [16, 0, 0, 0])), done()];
}

export function readRequest(type: number, data: Buffer): { sql: string; parameters: Parameters } {
  let at = data.readUInt32LE(0);
  const next = (bytes: number) => {
    at += bytes;
    return data.subarray(at - bytes, at);
  };
  const parameters: Parameters = new Map();
  if (type === Message.Batch) return { sql: data.toString("utf16le", at), parameters };

  function text(): string | null {
    const unlimited = next(2 + COLLATION.length).readUInt16LE() === 0xffff;
    if (!unlimited) {
      const length = next(2).readUInt16LE();
      return length === 0xffff ? null : next(length).toString("utf16le");
    }
    next(8);
    const parts = [];
    for (let length = next(4).readUInt32LE(); length > 0; length = next(4).readUInt32LE())
      parts.push(next(length));
    return Buffer.concat(parts).toString("utf16le");
  }

  // The procedure's id and its flags.
  next(6);
  while (at < data.length) {
    const name = next(next(1)[0] * 2).toString("utf16le");
    parameters.set(name, next(2)[1] === INTN ? next(10).readBigInt64LE(2) : text());
  }
  return { sql: parameters.get("@statement") as string, parameters };
}

export function done(failed = false): Buffer {
  return join([0xfd, failed ? 2 : 0], Buffer.alloc(11));
}

export function errorToken(number: number, message: string): Buffer {
  return token(0xaa, join(uint(number, 4), [1, 16], counted(message.slice(0, 1000), 2), [0, 0], uint(1, 4)));
}

function fixed(type: number, size: number, write: (buffer: Buffer, text: string) => void) {
  const encode = (text: string | null) => {
    if (text === null) return Buffer.of(0);
    const buffer = Buffer.alloc(1 + size, size);
    write(buffer.subarray(1), text);
    return buffer;
  };
  return { info: [type, size], encode };
}

function unlimited(info: number[], bytesOf: (text: string) => Buffer) {
  const encode = (text: string | null) => {
    if (text === null) return Buffer.alloc(8, 0xff);
    const bytes = bytesOf(text);
    const chunk = bytes.length > 0 ? [uint(bytes.length, 4), bytes] : [];
    return Buffer.concat([uint(bytes.length, 8), ...chunk, uint(0, 4)]);
  };
  return { info, encode };
}

const INTEGER = fixed(INTN, 4, (buffer, text) => buffer.writeInt32LE(Number(text)));
const DOUBLE = fixed(FLOATN, 8, (buffer, text) => buffer.writeDoubleLE(Number(text)));
const TEXT = unlimited([NVARCHAR, 0xff, 0xff, ...COLLATION], (text) => Buffer.from(text, "utf16le"));

/** By PostgreSQL's type ids. A bare decimal goes as a double, which is what the driver makes of one. */
const WIRE_TYPES = new Map([
  [17, unlimited([VARBINARY, 0xff, 0xff], (text) => Buffer.from(text.slice(2), "hex"))],
  [20, fixed(INTN, 8, (buffer, text) => buffer.writeBigInt64LE(BigInt(text)))],
  [21, INTEGER],
  [23, INTEGER],
  [700, fixed(FLOATN, 4, (buffer, text) => buffer.writeFloatLE(Number(text)))],
  [701, DOUBLE],
  [1700, DOUBLE],
]);

export function resultSet(typeIds: number[], rows: (string | null)[][]): Buffer {
  const types = typeIds.map((id) => WIRE_TYPES.get(id) ?? TEXT);
  const columns = types.map(({ info }) => join(uint(0, 4), [1, 0], info, counted("")));
  const cells = rows.flatMap((row) => [Buffer.of(0xd1), ...row.map((cell, at) => types[at].encode(cell))]);
  return Buffer.concat([join([0x81], uint(types.length, 2), ...columns), Buffer.concat(cells)]);
}
