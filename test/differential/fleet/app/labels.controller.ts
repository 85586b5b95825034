import { Controller, Get, Inject, Param } from '@nestjs/common';
import { Cacheable } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { EDGE } from './route-options.js';
import { settings } from './settings.js';

/** The class that this process's release has. */
export const { LabelsService } = await import(`./labels-${settings.release}.service.js`);

/** Routes that are the same in both releases, over a provider that is not. */
@Controller('labels')
export class LabelsController {
  constructor(@Inject(LabelsService) private readonly labels: { label(id: number): Promise<object> }) {}

  @Get(':id')
  label(@Param('id') id: string) {
    return this.labels.label(+id);
  }

  @Get(':id/page')
  @Cacheable(EDGE)
  page(@Param('id') id: string) {
    ran('deploy: route over it');
    return this.labels.label(+id);
  }
}
