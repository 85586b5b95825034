import {
  ClassSerializerInterceptor,
  Controller,
  Get,
  Headers,
  Ip,
  Query,
  Req,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { ClsService } from 'nestjs-cls';
import { Cacheable } from './library.js';
import { ran } from './runs.js';
import { SignInGuard } from './sign-in.guard.js';
import { UsersService } from './users.service.js';

interface AppRequest {
  user: { id: number };
  ip: string;
  protocol: string;
  headers: Record<string, string>;
}

/** Routes under the default scope, each of which answers from another part of the request. */
@Controller('my')
export class PrivateController {
  constructor(
    private readonly users: UsersService,
    private readonly cls: ClsService,
  ) {}

  @Get('profile')
  @UseGuards(SignInGuard)
  @UseInterceptors(ClassSerializerInterceptor)
  @Cacheable()
  profile(@Req() request: AppRequest) {
    ran('private route by user');
    return this.users.one(request.user.id);
  }

  @Get('language')
  @Cacheable()
  async language() {
    ran('private route by language');
    return { language: this.cls.get('language') };
  }

  @Get('address')
  @Cacheable()
  async address(@Ip() ip: string) {
    ran('private route by address');
    return { ip };
  }

  /** What it reads depends on what it has read. */
  @Get('device')
  @Cacheable()
  async device(@Req() request: AppRequest) {
    ran('private route by device');
    const agent = request.headers['user-agent']!;
    return agent.includes('Mobile') ? { agent, ip: request.ip } : { agent, protocol: request.protocol };
  }

  @Get('campaign')
  @Cacheable()
  async campaign(@Query('utm_source') source?: string, @Headers('referer') referer?: string) {
    ran('private route by neutral values');
    return { source, referer };
  }
}
