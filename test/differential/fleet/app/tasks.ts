import { Body, Controller, Injectable, Param, Post } from '@nestjs/common';
import { ItemsService, type Edit } from './items.service.js';
import { MovesService, type Change, type Move } from './moves.service.js';
import { OrdersService } from './orders.service.js';
import { QuotesService } from './quotes.service.js';

type Figure = { id: number; value: number };

/** The work that can be asked for in a `POST`, or run as a job outside any request. */
@Injectable()
export class Tasks {
  constructor(
    private readonly orders: OrdersService,
    private readonly moves: MovesService,
    private readonly quotes: QuotesService,
    private readonly items: ItemsService,
  ) {}

  summary = (_: object) => this.orders.summary();
  salaries = (_: object) => this.orders.salaries();
  order = ({ value }: Figure) => this.orders.order(value);
  orderAndPut = ({ value }: Figure) => this.orders.orderAndPut(value);
  reprice = ({ id, value }: Figure) => this.orders.reprice(id, value);
  change = (change: Change) => this.moves.change(change);
  move = (move: Move) => this.moves.move(move);
  setMargin = ({ id, value }: Figure) => this.quotes.setMargin(id, value);
  rate = ({ id }: Pick<Figure, 'id'>) => this.quotes.rate(id);
  setRate = ({ id, value, by }: Figure & { by: 'key' | 'tag' }) => this.quotes.setRate(id, value, by);
  edit = (edit: Edit) => this.items.edit(edit);
  editAndEvict = (edit: Edit) => this.items.editAndEvict(edit);
}

/** Runs a task in a request. */
@Controller('tasks')
export class TasksController {
  constructor(private readonly tasks: Tasks) {}

  @Post(':name')
  run(@Param('name') name: keyof Tasks, @Body() input: object) {
    return this.tasks[name](input as never);
  }
}
