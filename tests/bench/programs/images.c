#include "peer.h"

void white_balance(Size h, Size w, Size channels, const float image[][w][channels],
                   float balanced[restrict][w][channels]) {
    float rows[h][channels], gain[channels];
    SHARED EACH(i, h) EACH(c, channels) {
        float total = 0;
        EACH(j, w) total += image[i][j][c];
        rows[i][c] = total;
    }
    EACH(c, channels) {
        float total = 0;
        EACH(i, h) total += rows[i][c];
        gain[c] = 0.5f * h * w / total;
    }
    SHARED EACH(i, h) EACH(j, w) EACH(c, channels) {
        balanced[i][j][c] = fminf(image[i][j][c] * gain[c], 1);
    }
}

void composite(Size h, Size w, Size channels, const uint8_t front[][channels],
               const uint8_t back[][channels], const uint8_t *alpha,
               uint8_t blend[restrict][channels]) {
    SHARED EACH(i, h * w) {
        unsigned cover = alpha[i];
        EACH(c, channels) {
            blend[i][c] = (front[i][c] * cover + back[i][c] * (255 - cover) + 127) / 255;
        }
    }
}

void warp(Size h, Size w, Size channels, const float image[][w][channels], const float flow[][w][2],
          float moved[restrict][w][channels]) {
    SHARED EACH(i, h) EACH(j, w) {
        float y = fminf(fmaxf(i + flow[i][j][0], 0), h - 1);
        float x = fminf(fmaxf(j + flow[i][j][1], 0), w - 1);
        Size top = MIN((Size)y, h - 2), left = MIN((Size)x, w - 2);
        float down = y - top, across = x - left;
        const float(*above)[channels] = image[top], (*below)[channels] = image[top + 1];
        EACH(c, channels) {
            float upper = above[left][c] * (1 - across) + above[left + 1][c] * across;
            float lower = below[left][c] * (1 - across) + below[left + 1][c] * across;
            moved[i][j][c] = upper * (1 - down) + lower * down;
        }
    }
}

void convolve(Size h, Size w, Size k, const float image[][w], const float mask[][k],
              float result[restrict][w - k + 1]) {
    SHARED EACH(i, h - k + 1) {
        EACH(j, w - k + 1) result[i][j] = 0;
        EACH(p, k) EACH(q, k) {
            float weight = mask[p][q];
            EACH(j, w - k + 1) result[i][j] += image[i + p][j + q] * weight;
        }
    }
}

void equalize(Size h, Size w, const uint8_t *image, uint8_t *restrict even) {
    int32_t counts[256] = {0};
    uint8_t levels[256];
    Size darker = 0;
    EACH(i, h * w) counts[image[i]]++;
    EACH(level, 256) levels[level] = (darker += counts[level]) * 255 / (h * w);
    SHARED EACH(i, h * w) even[i] = levels[image[i]];
}
