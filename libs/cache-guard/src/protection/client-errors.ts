interface WithStatus {
  getStatus?: unknown;
  status?: unknown;
  statusCode?: unknown;
}

function statusOf(error: unknown): unknown {
  if (typeof error !== 'object' || error === null) return undefined;
  const { getStatus, status, statusCode } = error as WithStatus;
  if (typeof getStatus === 'function') return getStatus.call(error);
  return typeof status === 'number' ? status : statusCode;
}

/** Whether a thrown error is the source's answer (a 4xx) and so no sign of trouble, as a timeout or a 429 is. */
export function isClientError(error: unknown): boolean {
  const status = statusOf(error);
  return typeof status === 'number' && status >= 400 && status < 500 && status !== 408 && status !== 429;
}

/** Whether a thrown error says that there is no such thing. */
export function isNotFound(error: unknown): boolean {
  return statusOf(error) === 404;
}
