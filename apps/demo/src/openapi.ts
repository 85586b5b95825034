import { applyDecorators, type INestApplication } from '@nestjs/common';
import { ApiProperty, ApiResponse, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';

const ERRORS = {
  400: 'The id, the query or the body is not valid. The message names the cause.',
  403: 'The request came from another site, or not to localhost.',
  404: 'There is no such product.',
  409: 'Too few are left.',
  413: 'The body is larger than 100 KiB.',
  415: 'The body is not sent as application/json.',
  503: 'The database cannot be reached, or the cache refused the load to protect it.',
};

// Swagger UI's page has no viewport tag, so a phone would shrink it from desktop width.
const ADD_VIEWPORT = `document.head.insertAdjacentHTML('beforeend',
  '<meta name="viewport" content="width=device-width, initial-scale=1">')`;
const STYLES = `
  .swagger-ui .topbar, .swagger-ui .response-controls { display: none }
  .swagger-ui .info { margin: 24px 0 }
  .swagger-ui :focus-visible { outline: 2px solid #1b1b1b !important; outline-offset: -2px }
  @media (width < 640px) {
    .swagger-ui :is(button, select, input) { min-width: 44px; min-height: 44px !important }
    .swagger-ui :is(.copy-to-clipboard, .download-contents) { display: none !important }
    .swagger-ui .wrapper { padding: 0 8px }
    .swagger-ui .opblock .opblock-summary-path-description-wrapper { flex-direction: column; align-items: start; gap: 0 }
    .swagger-ui .opblock .opblock-summary-method { min-width: 64px }
    .swagger-ui .responses-inner, .swagger-ui .table-container { padding: 10px }
    .swagger-ui .responses-table { table-layout: fixed }
    .swagger-ui .response-col_status { width: 48px }
    .swagger-ui .response-col_links { display: none }
    .swagger-ui .parameters-col_name { min-width: 5em }
  }`;

class ErrorBody {
  @ApiProperty() statusCode!: number;
  @ApiProperty({ oneOf: [{ type: 'string' }, { type: 'array', items: { type: 'string' } }] })
  message!: string | string[];
  @ApiProperty({ required: false }) error?: string;
}

const errorResponse = (
  status: keyof typeof ERRORS,
): { status: number; description: string; type: typeof ErrorBody } => ({
  status,
  description: ERRORS[status],
  type: ErrorBody,
});

/** Documents the errors that a route, or every route of a controller, can answer with. */
export function ApiErrors(...statuses: (keyof typeof ERRORS)[]): MethodDecorator & ClassDecorator {
  return applyDecorators(...statuses.map((status) => ApiResponse(errorResponse(status))));
}

/** Documents how a body can be refused before it is validated. */
export const ApiBodyErrors = (): MethodDecorator => ApiErrors(413, 415);

/** Serves the OpenAPI page at `/docs`, and its document at `/docs-json`. The page runs `script`. */
export function serveOpenApi(app: INestApplication, script = ''): void {
  const about = new DocumentBuilder()
    .setTitle('Shop')
    .setDescription(
      'A product API behind nestjs-cache-guard. Read a product twice, and watch the X-Cache header. ' +
        'Open a route to see which part of the library it shows.',
    )
    .addGlobalResponse(errorResponse(403))
    .build();
  SwaggerModule.setup('docs', app, () => SwaggerModule.createDocument(app, about), {
    customSiteTitle: 'Shop API',
    customJsStr: [ADD_VIEWPORT, script],
    swaggerOptions: { defaultModelsExpandDepth: 0 },
    customCss: STYLES,
  });
}
