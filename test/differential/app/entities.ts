import { Exclude } from 'class-transformer';
import { Column, Entity, PrimaryColumn } from 'typeorm';

/** A row with a field that must never be sent. */
@Entity()
export class User {
  @PrimaryColumn('text') tenant!: string;
  @PrimaryColumn('integer') id!: number;
  @Column('text') name!: string;
  @Column('datetime') joined!: Date;
  @Exclude() @Column('text') passwordHash!: string;
}

/** A row that pages are built from. */
@Entity()
export class Product {
  @PrimaryColumn('text') tenant!: string;
  @PrimaryColumn('integer') id!: number;
  @Column('text') category!: string;
  @Column('integer') price!: number;
}

/** A row that comes and goes. */
@Entity()
export class Note {
  @PrimaryColumn('text') tenant!: string;
  @PrimaryColumn('text') slug!: string;
  @Column('text') text!: string;
}
