import { expect } from '@jest/globals';
import { DataTypes, Model, Op, Sequelize } from 'sequelize';
import { JOINED, SECRET, type Stack } from '../stack.js';

export function defineModels(sequelize: Sequelize, authorColumns = {}): Record<'Author' | 'Book' | 'Tag', any> {
  class Author extends Model {
    override toJSON() {
      const { password, ...visible } = super.toJSON();
      return visible;
    }
  }
  const initial = {
    type: DataTypes.VIRTUAL,
    get(this: any) {
      return this.name[0];
    },
  };
  const common = { timestamps: false, underscored: true };
  Author.init(
    { name: DataTypes.TEXT, password: DataTypes.TEXT, joined: DataTypes.DATE, initial, ...authorColumns },
    { ...common, sequelize, tableName: 'authors' },
  );
  const Book = sequelize.define('book', { title: DataTypes.TEXT, draft: DataTypes.BOOLEAN }, common);
  const Tag = sequelize.define('tag', { label: DataTypes.TEXT }, common);
  Author.hasMany(Book, { foreignKey: 'author_id' });
  Book.belongsTo(Author, { foreignKey: 'author_id', as: 'author' });
  Book.belongsToMany(Tag, { through: 'books_tags', timestamps: false });
  Book.addScope('drafts', { where: { draft: true } });
  Author.addScope('short', { attributes: ['id', 'name'] });
  return { Author, Book, Tag };
}

export async function connectSequelize(url: string): Promise<Stack> {
  const sequelize = new Sequelize(url, { logging: false });
  const { Author, Book, Tag } = defineModels(sequelize);
  const rename = (author: any, name: string) => author.update({ name });
  /** A reload must ask for the same rows and columns again. */
  async function checkReload(author: any): Promise<void> {
    const before = JSON.stringify(author);
    expect(JSON.stringify(await author.reload())).toBe(before);
  }
  return {
    client: sequelize,
    cases: {
      'an instance': {
        load: () => Author.findByPk(1),
        async check(author) {
          expect(author).toBeInstanceOf(Author);
          expect([author.initial, author.password, +author.joined]).toEqual(['A', SECRET, +JOINED]);
          expect([author.isNewRecord, author.changed(), await author.countBooks()]).toEqual([false, false, 2]);
        },
        change: (author) => author.joined.setTime(0),
        rename,
      },
      'nested includes': {
        load: () =>
          Author.findAll({
            include: {
              model: Book,
              where: { [Op.or]: [{ draft: { [Op.not]: true } }, { id: 0 }] },
              attributes: ['id', 'title', [sequelize.fn('length', sequelize.col('title')), 'letters']],
              include: [Tag, { association: 'author', attributes: ['id', 'name'] }],
            },
          }),
        async check([author]) {
          const [book, ...others] = author.books;
          expect([book instanceof Book, book.tags[0] instanceof Tag, others]).toEqual([true, true, []]);
          expect([book.get('letters'), book.tags[0].books_tags.tagId, book.author.initial]).toEqual([5, 1, 'A']);
          expect(author.get('books')).toBe(author.books);
          expect(author.get({ plain: true }).books[0]).not.toBeInstanceOf(Model);
          await checkReload(author);
        },
        change: ([author]) => (author.books[0].tags[0].label = 'changed'),
        rename: ([author], name) => rename(author, name),
      },
      scopes: {
        load: () => Author.scope('short').findOne({ include: Book.scope('drafts') }),
        async check(author) {
          expect([author instanceof Author, author.password]).toEqual([true, undefined]);
          expect(author.books.map((book: any) => book instanceof Book && book.title)).toEqual(['Second']);
          await checkReload(author);
        },
        change: (author) => author.books.pop(),
        rename,
      },
    },
    close: () => sequelize.close(),
  };
}
