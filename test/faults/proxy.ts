import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

interface Link {
  ends: [client: Socket, server: Socket];
  /** Nothing passes, not even a close. */
  dead: boolean;
}

/** Stands between rowsift and a test's own server on loopback, and fails as networks do. */
export async function startProxy(serverUrl: string) {
  const url = new URL(serverUrl);
  let port = Number(url.port);
  const links = new Set<Link>();
  let stalled = false;

  const flow = ({ ends: [client, server] }: Link) => client.pipe(server).pipe(client);
  const hold = ({ ends }: Link) => {
    for (const end of ends) end.unpipe().pause();
  };
  const drop = (link: Link) => {
    links.delete(link);
    for (const end of link.ends) end.destroy();
  };
  const listener = createServer({ noDelay: true }, (client) => {
    const link: Link = { ends: [client, connect({ host: "127.0.0.1", port, noDelay: true })], dead: false };
    links.add(link);
    for (const end of link.ends) end.on("error", () => link.dead || drop(link));
    if (!stalled) flow(link);
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  url.port = String((listener.address() as AddressInfo).port);
  // rowsift looks into a silence of twice this many seconds.
  url.searchParams.set("connect_timeout", "1");

  const proxy = {
    url: url.href,
    cut() {
      for (const link of links) drop(link);
    },
    /** Holds back all bytes, of new connections too. */
    stall() {
      stalled = true;
      for (const link of links) hold(link);
    },
    resume() {
      stalled = false;
      for (const link of links) if (!link.dead) flow(link);
    },
    /** The open connections go silent for good, and neither end is told. New ones work. */
    halfOpen() {
      for (const link of links) {
        link.dead = true;
        hold(link);
      }
    },
    /** Moves the address to another server, as a failover does. */
    redirect(to: { port: number }) {
      port = to.port;
      proxy.cut();
    },
  };
  onTestFinished(() => {
    listener.close();
    proxy.cut();
  });
  return proxy;
}
