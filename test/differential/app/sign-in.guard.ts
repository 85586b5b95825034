import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';

/** Sets `request.user` from a token or the session, and lets nobody else pass. */
@Injectable()
export class SignInGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest();
    const id = Number(request.headers.authorization?.replace('Bearer user-', '') ?? request.session.userId);
    if (id) request.user = { id };
    return Boolean(id);
  }
}
