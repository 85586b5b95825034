// Most of what is read from Nest's metadata counts as absent if it has moved: a route would pass for a provider, and
// a guard would go unseen. So start-up reads classes whose decorators are known, and stops if it gets them wrong.
import {
  Controller,
  createParamDecorator,
  Get,
  Header,
  Inject,
  Redirect,
  Render,
  Req,
  RequestMethod,
  Res,
  Scope,
  Sse,
  UseGuards,
  UseInterceptors,
  type HttpServer,
} from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { Injector } from '@nestjs/core/injector/injector.js';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { EXPLORER } from '../decorators/decoration.js';
import { isController, describeRoute, guardsOf, interceptorsOf } from './route-metadata.js';
import { canMapExceptions } from './refusals.js';
import { sendsOwnResponse } from './extra-params.js';
import { injectionsOf, tokensOf } from './provider-code.js';
import { describeMethod, PARAM, type MethodInfo } from './method-info.js';
import { unsupported } from '../misuse.js';

type Checks = Record<string, () => unknown>;

/** Throws unless this version of Nest keeps its records where the library looks for them. */
export function probeNest(wrappers: readonly InstanceWrapper[]): void {
  for (const [subject, check] of Object.entries({ ...decoratorChecks(), ...containerChecks(wrappers) })) {
    if (!passes(check)) throw unsupported(`it cannot read ${subject} in this version of Nest`);
  }
}

function passes(check: () => unknown): boolean {
  try {
    return Boolean(check());
  } catch {
    return false;
  }
}

function decoratorChecks(): Checks {
  class Enhancer {}
  const Custom = createParamDecorator(() => undefined);

  @Controller('class')
  class Probe {
    @Inject('property') property: unknown;

    constructor(@Inject('parameter') _named: unknown, _typed: Enhancer) {}

    @Get('method')
    @Header('Probe', '')
    @Redirect()
    @UseGuards(Enhancer)
    @UseInterceptors(Enhancer)
    route(
      @Req() _request: unknown,
      @Res({ passthrough: true }) _response: unknown,
      @Custom('data') _custom: unknown,
    ): void {}

    @Sse()
    @Render('view')
    other(@Res() _response: unknown): void {}
  }

  const route = (): MethodInfo => describeMethod(Probe, 'route');
  const other = (): MethodInfo => describeMethod(Probe, 'other');
  const param = (at: number): MethodInfo['params'][number] => route().params.find(({ index }) => index === at)!;
  const config = new ApplicationConfig();
  return {
    '@Controller': () => isController(Probe),
    '@Get': () =>
      route().role === 'route' &&
      route().verb === RequestMethod.GET &&
      `${describeRoute(route()).paths}` === 'class,method',
    'the parameters of a route': () =>
      Object.values(PARAM).every(Number.isInteger) &&
      param(0).type === PARAM.request &&
      param(1).type === PARAM.response &&
      Number.isNaN(param(2).type) &&
      param(2).data === 'data',
    '@Res': () => !sendsOwnResponse(route()) && sendsOwnResponse(other()),
    '@UseGuards': () => guardsOf(config, route()).includes(Enhancer),
    '@UseInterceptors': () => interceptorsOf(config, route()).includes(Enhancer),
    '@Header': () => describeRoute(route()).headers.has('probe'),
    '@Redirect': () => describeRoute(route()).redirect,
    '@Render': () => !describeRoute(other()).sendsResult,
    '@Sse': () => describeRoute(other()).isSse,
    '@Inject': () => ['parameter', Enhancer, 'property'].every((token, at) => tokensOf(Probe)[at] === token),
    "a route's exception handler": () => canMapExceptions({} as HttpServer),
  };
}

function containerChecks(wrappers: readonly InstanceWrapper[]): Checks {
  const explorer = wrappers.find(({ token }) => token === EXPLORER)!;
  // Not that of `REQUEST`, which a test may have overridden with a singleton.
  const scoped = (): InstanceWrapper => new InstanceWrapper({ scope: Scope.REQUEST });
  return {
    // One of the explorer's comes from its own module, and one from a global module.
    'what a provider injects': () => injectionsOf(explorer).filter(({ wrapper }) => wrapper).length === 2,
    "a provider's scope": () => scoped().isDependencyTreeStatic() === false && explorer.isTransient === false,
    "a provider's injected properties": () =>
      [explorer.getPropertiesMetadata, explorer.addPropertiesMetadata, Injector.prototype.resolveProperties].every(
        Boolean,
      ),
    'the order of modules': () => typeof explorer.host!.distance === 'number',
  };
}
