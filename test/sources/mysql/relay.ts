import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { crc32 } from "node:zlib";
import { onTestFinished } from "vitest";

const [EVENT_AT, TYPE_AT, UNASSIGNED_TYPE] = [5, 9, 99];

/**
 * Stands between rowsift and a test server, and changes the type of the log event that holds `marker`.
 * With `mend`, the event gets a checksum to match. Returns the URL to use.
 */
export async function relay(url: string, marker: string, mend: boolean): Promise<string> {
  const address = new URL(url);
  const upstream = { host: address.hostname, port: Number(address.port) };
  const listener = createServer((client) => {
    const server = connect(upstream);
    let unsent = Buffer.alloc(0);
    server.on("data", (data) => {
      unsent = Buffer.concat([unsent, data]);
      while (unsent.length >= 4 && unsent.length >= 4 + unsent.readUIntLE(0, 3)) {
        const packet = unsent.subarray(0, 4 + unsent.readUIntLE(0, 3));
        unsent = unsent.subarray(packet.length);
        if (packet.includes(marker)) {
          packet[TYPE_AT] = UNASSIGNED_TYPE;
          if (mend) packet.writeUInt32LE(crc32(packet.subarray(EVENT_AT, -4)), packet.length - 4);
        }
        client.write(packet);
      }
    });
    client.pipe(server);
    for (const socket of [client, server]) socket.on("error", () => {});
    client.on("close", () => server.destroy());
    server.on("close", () => client.destroy());
  }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  onTestFinished(() => void listener.close());
  address.port = String((listener.address() as AddressInfo).port);
  address.searchParams.set("sslmode", "disable");
  return address.href;
}
