import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";

const CIPHER = "aes-256-gcm";
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

export interface Cursor {
  /** The last key that was passed, as SQL literals. */
  after?: string[];
  /** How many rows lie before it, and how many to take next. */
  passed: number;
  step: number;
}

/**
 * A cursor is stored in the destination, but its key may be masked, or belong to a row that the
 * filter holds back. So it is sealed with the source's password, which the destination never sees.
 */
export class CursorSeal {
  private readonly key: Buffer;

  constructor(password: string, serverIdentity: string) {
    // With no password there is no secret that outlives the process, so a load starts over after a restart.
    this.key = password ? scryptSync(password, serverIdentity, 32) : randomBytes(32);
  }

  seal(cursor: Cursor): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.key, nonce);
    const sealed = [cipher.update(JSON.stringify(cursor)), cipher.final()];
    return Buffer.concat([nonce, cipher.getAuthTag(), ...sealed]).toString("base64url");
  }

  /** Undefined if the password or the server has changed. */
  open(text: string): Cursor | undefined {
    const bytes = Buffer.from(text, "base64url");
    try {
      const cipher = createDecipheriv(CIPHER, this.key, bytes.subarray(0, NONCE_BYTES));
      cipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      const plain = [cipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), cipher.final()];
      return JSON.parse(Buffer.concat(plain).toString());
    } catch {
      return undefined;
    }
  }
}
