/** Whether an `If-None-Match` header names this ETag, by weak comparison (RFC 9110, 13.1.2). */
export function matchesEtag(held: string, etag: string): boolean {
  const current = strong(etag);
  return held.split(',').some((tag) => tag.trim() === '*' || strong(tag.trim()) === current);
}

function strong(etag: string): string {
  return etag.startsWith('W/') ? etag.slice(2) : etag;
}
