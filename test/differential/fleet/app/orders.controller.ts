import { Controller, Get, Query } from '@nestjs/common';
import { Cacheable } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { currentTenant, currentUser } from './context.js';
import { OrdersService } from './orders.service.js';
import { EDGE, PUBLIC } from './route-options.js';

/** The same for everybody until it is serialised. */
export class Offer {
  readonly price = 10;
  readonly cost = 7;

  toJSON() {
    return currentUser()?.isAdmin ? { price: this.price, cost: this.cost } : { price: this.price, in: currentTenant() };
  }
}

/** Routes whose answers depend on the async context alone. */
@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Get('mine')
  mine() {
    return this.orders.mine();
  }

  @Get('salaries')
  salaries() {
    return this.orders.salaries();
  }

  @Get('prices')
  async prices(@Query('ids') ids: string) {
    const wanted = ids.split(',').map(Number);
    const prices = await this.orders.prices(wanted);
    return wanted.map((id) => prices.get(id));
  }

  @Get('summary')
  summary() {
    return this.orders.summary();
  }

  @Get('private')
  @Cacheable()
  privately() {
    ran('context: private route');
    return this.orders.mine();
  }

  @Get('public')
  @Cacheable(PUBLIC)
  async publicly() {
    ran('context: public route');
    return { tenant: currentTenant(), price: (await this.orders.prices([2])).get(2) };
  }

  @Get('edge')
  @Cacheable(EDGE)
  async atEdge() {
    ran('context: edge route');
    return { tenant: currentTenant(), user: currentUser()?.name };
  }

  @Get('offer')
  @Cacheable(PUBLIC)
  async offer() {
    ran('context: toJSON');
    return new Offer();
  }

  @Get('edge-offer')
  @Cacheable(EDGE)
  async offerAtEdge() {
    ran('context: toJSON at the edge');
    return { offers: [new Offer()] };
  }
}
