import { Module } from '@nestjs/common';
import { DashboardController } from './dashboard.controller.js';
import { DrillRunner } from './drill-runner.js';
import { Feed } from './feed.js';

/** The front page. The shop does not depend on it. */
@Module({ controllers: [DashboardController], providers: [DrillRunner, Feed] })
export class DashboardModule {}
