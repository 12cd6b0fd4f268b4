/* format.h: the version of the export format, which docs/export.md describes. */
#ifndef PLAIT_EXPORT_FORMAT_H
#define PLAIT_EXPORT_FORMAT_H

/* It rises when a loader of the last one could misread a file. Every earlier one still loads. */
enum { EXPORT_FORMAT = 1 };

#endif
