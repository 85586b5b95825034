import { UnsupportedMediaTypeException } from '@nestjs/common';
import type { NextFunction, Request, Response } from 'express';

/** Refuses a body that is not JSON. Express would skip it, and the route would take it for an empty one. */
export function jsonOnly(request: Request, _response: Response, next: NextFunction): void {
  const accepted = request.headers['content-length'] === '0' || request.is('application/json') !== false;
  if (accepted) next();
  else next(new UnsupportedMediaTypeException('Send the body as JSON, with Content-Type: application/json.'));
}
