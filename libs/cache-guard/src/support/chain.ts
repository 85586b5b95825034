/** A member of a {@link Chain}. */
export interface Chained<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** A first-in, first-out list that any member can leave in constant time. */
export class Chain<T extends Chained<T>> {
  first: T | undefined;
  size = 0;
  last: T | undefined;

  push(member: T): void {
    member.previous = this.last;
    member.next = undefined;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
    this.size++;
  }

  remove(member: T): void {
    if (member.previous) member.previous.next = member.next;
    else this.first = member.next;
    if (member.next) member.next.previous = member.previous;
    else this.last = member.previous;
    member.previous = member.next = undefined;
    this.size--;
  }

  /** Visits every member; the visited one may leave meanwhile. */
  forEach(visit: (member: T) => void): void {
    for (let member = this.first, next; member; member = next) {
      next = member.next;
      visit(member);
    }
  }
}
