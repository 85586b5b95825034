import { Body, Controller, Delete, Get, Param, Post, Res, UseInterceptors } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { Note } from './entities.js';
import { CacheGuardInterceptor } from './library.js';
import { ran } from './runs.js';
import { currentTenant } from './tenant.js';

/** A resource behind the interceptor, with no eviction but that of a write's own path and `Location`. */
@Controller('notes')
@UseInterceptors(CacheGuardInterceptor)
export class NotesController {
  constructor(private readonly database: DataSource) {}

  @Get(':slug')
  one(@Param('slug') slug: string) {
    ran('intercepted route');
    return this.database.manager.findOneByOrFail(Note, { tenant: currentTenant(), slug });
  }

  @Post()
  async create(
    @Body() { slug, text }: { slug: string; text: string },
    @Res({ passthrough: true }) response: { header(name: string, value: string): void },
  ) {
    await this.write(slug, text);
    response.header('Location', `/notes/${slug}`);
  }

  @Post(':slug')
  async write(@Param('slug') slug: string, @Body('text') text: string) {
    await this.database.manager.upsert(Note, { tenant: currentTenant(), slug, text }, ['tenant', 'slug']);
  }

  @Delete(':slug')
  async remove(@Param('slug') slug: string) {
    await this.database.manager.delete(Note, { tenant: currentTenant(), slug });
  }
}
