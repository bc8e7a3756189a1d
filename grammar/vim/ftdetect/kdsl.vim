autocmd BufNewFile,BufRead *.kdsl setfiletype kdsl
