import { Injectable } from '@nestjs/common';
import { Cacheable } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { StockService } from './stock.service.js';

/** The labels after the deploy: the same key, and another shape. */
@Injectable()
export class LabelsService {
  constructor(private readonly stock: StockService) {}

  @Cacheable()
  async label(id: number): Promise<object> {
    ran('deploy: changed method');
    const { stock } = await this.stock.one('mysql2', id);
    return { id, stock, roles: ['packer'] };
  }
}
