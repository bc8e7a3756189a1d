// A cluster is a set of stages that can share one tile loop. cluster.c finds them, and place.c
// builds the loop.
#pragma once

#include "schedule/scheduler.h"

// For the tile at `offset`, a member runs along `axis` from `start + offset`, for `halo` more steps
// than the tile has. If that `overhangs` the ends of its range, it stops there.
typedef struct Member {
    bool joined;
    int axis;
    Sym start;
    int64_t halo;
    bool overhangs;
    bool generates; // It makes the rows that the tile reads instead: see generator.c.
} Member;

typedef struct Cluster {
    Stages stages; // The candidates.
    Member *members;
    int count;
    double weight; // The points of the members besides the last.
    Sym total;     // The extent of the axis.
    Sym depth; // Of the shallowest product whose rows or columns it cuts; NULL if there is none.
    bool cuts_columns, holds_product, holds_generator;
    bool cuts_rows_short; // Some member with several axes has its vectors along this one.
    Sym kept;             // The bytes that its own locals take for each step along the axis.
} Cluster;

// The part of one axis of a storage that a tile touches, relative to the tile's offset.
typedef struct Window {
    Sym start;
    int64_t halo;
    bool overhangs; // It is read through a border, and so may pass the ends of the axis.
} Window;

// Finds the window on axis `d` of everything that uses `storage`, except stage `skipped`. Fails if
// a user is no member, or does not follow the cluster there.
bool cluster_window(const Scheduler *s, const Cluster *cluster, const Storage *storage, int d,
                    int skipped, Window *window);

// The cluster around the last of the stages. Its `count` is 0 if that stage is to run alone.
Cluster decide_cluster(Scheduler *s, Stages stages);
// What `kept` is, given the cluster's `own` locals.
Sym cluster_kept(Scheduler *s, const Cluster *cluster, const Map *own);
// Positive if tiles that are wide enough to stream keep too much; NULL if they need no width.
Sym cluster_excess(Scheduler *s, const Cluster *cluster);
// The steps along its axis in a tile.
Sym decide_cluster_size(Scheduler *s, const Cluster *cluster);

// generator.c. Whether stage `number` can make just what each tile reads of it.
bool generator_follows(const Scheduler *s, const Cluster *cluster, int number);
// The rows that it makes for one of the `tiles`, which have up to `size` steps.
AxisRange generator_range(const Scheduler *s, const Cluster *cluster, int number,
                          const Dimension *tiles, Sym size);
// Gives the generator `number` of a tile's stages, and its readers, storage for just those rows.
void generator_shrink(Scheduler *s, Stages inside, int number);
