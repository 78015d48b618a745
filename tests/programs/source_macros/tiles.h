#ifndef TILES_H
#define TILES_H

#define TILE 4 /* columns */
#define TILE_ROWS 2
#ifndef PADDING
#define PADDING 1
#endif

#endif
