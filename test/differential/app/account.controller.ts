import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  Delete,
  Get,
  Post,
  Session,
  UnauthorizedException,
  UseInterceptors,
} from '@nestjs/common';
import { CacheGuardInterceptor } from './library.js';
import { ran } from './runs.js';
import { UsersService } from './users.service.js';

/** What the app keeps in a session, on either platform. */
export interface AppSession {
  userId?: number;
  cart?: number[];
  destroy(done: () => void): void;
}

/** Sessions, behind the interceptor. Signing in and out keeps the cookie, and no write shares a path with a read. */
@Controller('account')
@UseInterceptors(ClassSerializerInterceptor, CacheGuardInterceptor)
export class AccountController {
  constructor(private readonly users: UsersService) {}

  @Get('me')
  me(@Session() session: AppSession) {
    if (!session.userId) throw new UnauthorizedException();
    ran('intercepted route by session');
    return this.users.one(session.userId);
  }

  @Get('cart')
  cart(@Session() session: AppSession) {
    ran('intercepted route by session data');
    return { cart: session.cart ?? [] };
  }

  @Post('cart-items')
  add(@Session() session: AppSession, @Body('id') id: number) {
    session.cart = [...(session.cart ?? []), id].slice(-2);
  }

  @Post('sign-in')
  signIn(@Session() session: AppSession, @Body('id') id: number) {
    session.userId = id;
  }

  @Post('sign-out')
  signOut(@Session() session: AppSession) {
    session.userId = undefined;
  }

  @Delete('session')
  destroy(@Session() session: AppSession) {
    return new Promise<void>((resolve) => session.destroy(() => resolve()));
  }
}
