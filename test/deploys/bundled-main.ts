import { serveParent } from '../../tools/child.js';
import { shop } from './shop.js';

serveParent(shop);
