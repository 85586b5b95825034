import { hash } from 'node:crypto';

/** A collision-resistant hash of any string, as 43 characters of base64url. */
export function digest(text: string): string {
  // UTF-8 would turn every lone surrogate into the same character. No UTF-8 starts with the bytes of U+FFFF in UTF-16.
  return hash('sha256', text.isWellFormed() ? text : Buffer.from(`\uffff${text}`, 'utf16le'), 'base64url');
}
