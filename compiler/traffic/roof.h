// What follows from the counts, and how they are put into words.
#pragma once

#include "traffic/traffic.h"

const Profile *roof_chip(const Traffic *traffic);
void roof_find(Arena *arena, Traffic *traffic);
// Operations a second on the whole chip; 0 if that is not published.
double roof_peak(const Traffic *traffic, Unit unit, DType dtype);
// The mean number of partitions that the stores use, weighted by their bytes in each; NaN if it is
// not known.
double roof_partitions(const Occupancy *occupancy);

void advice_give(Arena *arena, Traffic *traffic); // After `roof_find`.
int advice_line(Span span);                       // The kernel's own line, outside any helper.
