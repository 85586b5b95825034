import { applyDecorators } from '@nestjs/common';
import { IsDefined, IsInt, IsString, Matches, Max, MaxLength, Min, NotContains } from 'class-validator';
import type { ValidationArguments } from 'class-validator';

/** The number that up to 15 decimal digits spell, else `NaN`. `Number` alone also takes `1e3`, `0x10` and spaces. */
export function parseDigits(text: unknown): number {
  return typeof text === 'string' && /^\d{1,15}$/.test(text) ? Number(text) : NaN;
}

function IsPresent(): PropertyDecorator {
  const message = ({ value }: ValidationArguments): string =>
    value === null ? '$property must not be null' : '$property is missing';
  return IsDefined({ message });
}

/** Validates a whole number within bounds, or with `each` a list of them. */
export function IsIntBetween(min: number, max: number, each = false): PropertyDecorator {
  const whole = IsInt({ each, message: `${each ? 'each of ' : ''}$property must be a whole number` });
  return applyDecorators(IsPresent(), whole, Min(min, { each }), Max(max, { each }));
}

/** Validates text that PostgreSQL can store, which rules out NUL. */
export function IsText(maxLength: number): PropertyDecorator {
  const withoutNul = NotContains('\0', { message: '$property must be text without a NUL character' });
  return applyDecorators(IsPresent(), IsString(), MaxLength(maxLength), withoutNul);
}

/** Validates text that shows something: a letter, a digit, a punctuation mark or a symbol. */
export function IsNotBlank(): PropertyDecorator {
  return Matches(/[\p{L}\p{N}\p{P}\p{S}]/u, { message: '$property must not be blank' });
}
