import { AppModule } from './app.module.js';
import { serve } from './server.js';

/** The shop, which starts when this file is imported. */
export const server = await serve(AppModule);
