import { MikroORM, RequestContext, Transactional, TransactionPropagation } from '@mikro-orm/postgresql';
import { byHand, POOL_SIZE, type Handle, type Stack } from '../stack.js';

const handleOf = (em: any): Handle => ({
  query: (sql) => em.execute(sql),
  savepoint: (work) => em.transactional((inner: any) => work(handleOf(inner))),
});

export async function connectMikroOrm(url: string): Promise<Stack> {
  const discovery = { warnWhenNoEntities: false };
  const orm = await MikroORM.init({ clientUrl: url, entities: [], discovery, pool: { max: POOL_SIZE } });
  const { em } = orm;
  class Service {
    readonly em = em;

    @Transactional({ propagation: TransactionPropagation.REQUIRES_NEW })
    async run(work: (handle: Handle) => Promise<any>) {
      return work(handleOf(em.getContext()));
    }
  }
  const begin: Stack['begin'] = async (work) => {
    const fork = em.fork();
    await fork.begin();
    return work({ ...handleOf(fork), native: fork, commit: () => fork.commit(), rollback: () => fork.rollback() });
  };
  return {
    client: orm,
    query: (sql) => em.execute(sql),
    styles: {
      transactional: (work) => em.fork().transactional((inner) => work(handleOf(inner))),
      '@Transactional': (work) => RequestContext.create(em, () => new Service().run(work)),
      begin: byHand(begin),
    },
    begin,
    close: () => orm.close(),
  };
}
